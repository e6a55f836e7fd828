"""Find the models in a file, through any containers around them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from tflops.base import bounds
from tflops.base.errors import TflopsError, Unavailable, about, faults_as_errors
from tflops.base.graph import Model
from tflops.base.text import UniqueNames
from tflops.base.urls import SEPARATOR, is_url
from tflops.reading.data import Bytes, InMemory
from tflops.sources.members import Bundle, Member, Source, open_source
from tflops.sources.sniff import (
    HEAD_BYTES,
    LFS_POINTER,
    Form,
    form_of,
    has_no_extension,
    is_foreign,
    may_hold_a_model,
    named_like_a_document,
    named_like_a_model,
    named_like_c,
    named_like_firmware,
    named_like_notes,
    why_no_model_inside,
    why_not_a_model,
)

if TYPE_CHECKING:
    from tflops.sources.archives import Allowance


def each_model(source: Source, folder: str = "", *, required: bool = True) -> Iterator[Member]:
    return members(*open_source(source, folder), required=required)


def members(whole: Member, wanted: str = "", *, required: bool = True) -> Iterator[Member]:
    """Every model in an opened source. Unless `required`, other kinds of file yield nothing."""
    found = False
    for member in _Search(wanted).inside(whole, required and not wanted, depth=0):
        found = True
        yield member
    if wanted and not found:
        names = _listed(
            [member.name for member in members(whole) if isinstance(member.content, Bytes)]
        )
        # What follows a URL's :: may have been meant as a part of its query, which is secret.
        name = whole.name if is_url(whole.name) else wanted
        yield Member(name, TflopsError(f"no such model; the file holds {names or 'none'}"))


def shipped_in(whole: Member, wanted: str = "") -> list[Member]:
    """The models in any file, also those that are linked into a firmware image."""
    return list(members(whole, wanted, required=False)) or linked_in_a_build(whole)


def linked_in_a_build(whole: Member) -> list[Member]:
    """The models in a file that is named like a firmware image or a program."""
    with suppress(TflopsError):
        is_a_build = named_like_firmware(whole.name) or has_no_extension(whole.name)
        if is_a_build and form_of(whole.data.read(0, HEAD_BYTES)) in (Form.TEXT, Form.OTHER):
            return linked_in(whole.name, whole.data)
    return []


def main_model(whole: Member, wanted: str = "") -> tuple[Member, list[Member]]:
    """A source's one model, or a language model and the others in its bundle."""
    found = list(members(whole, wanted))
    mains = [each for each in found if each.is_prefill_decode] if len(found) > 1 else found
    if len(mains) != 1 or len({each.bundle for each in found}) > 1:
        names = _listed([each.name for each in found])
        raise TflopsError(f"{whole.name}: it holds {len(found)} models; choose one: {names}")
    return mains[0], [each for each in found if each is not mains[0]]


def only_model(whole: Member, wanted: str = "", *, zeros: bool = False) -> tuple[str, Model]:
    main, _ = main_model(whole, wanted)
    with about(main.name):
        return main.name, main.read(zeros=zeros)


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - 20} more that `tflops scan` lists" if len(names) > 20 else ""
    return ", ".join(names[:20]) + more


def _is_expected(name: str, head: bytes) -> bool:
    """Whether it is an error to find no model here. An LFS pointer may hide any archive."""
    return may_hold_a_model(name) if head.startswith(LFS_POINTER) else named_like_a_model(name)


def _is_bundle(name: str, form: Form, head: bytes) -> bool:
    """A `.task` is a zip, which only its name or MediaPipe's padding tells from any other."""
    is_task = name.lower().endswith(".task") or head.startswith(b"\0")
    return form is Form.LITERTLM or (form is Form.ZIP and is_task)


class _Search:
    """One descent through a file's containers."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted
        self._allowance: Allowance | None = None

    def inside(self, outer: Member, required: bool, depth: int) -> Iterator[Member]:
        """The models in a file. If they are `required`, a file with none yields an error."""
        name, data = outer.name, outer.content
        if isinstance(data, TflopsError):
            yield outer
            return
        names, found = list[str](), False
        try:
            with faults_as_errors():
                form = form_of(head := data.read(0, HEAD_BYTES))
                wants_a_member = self._wanted.startswith(name + SEPARATOR)
                is_bundle = _is_bundle(name, form, head) and not wants_a_member
                for member in self._open(form, outer, data, required, depth, names):
                    if self._leads_to_wanted(member.name):
                        found = True
                        yield (
                            member._replace(bundle=Bundle(name, data.size)) if is_bundle else member
                        )
        except TflopsError as error:
            yield Member(name, error)
            return
        if not found and not self._wanted and (required or _is_expected(name, head)):
            plain = form in (Form.TEXT, Form.OTHER)
            reason = why_not_a_model(head) if plain else why_no_model_inside(names)
            is_unpulled = head.startswith(LFS_POINTER) and not depth
            yield Member(name, Unavailable(reason) if is_unpulled else TflopsError(reason))

    def _leads_to_wanted(self, name: str) -> bool:
        mine, wanted = name + SEPARATOR, self._wanted + SEPARATOR
        return not self._wanted or mine.startswith(wanted) or wanted.startswith(mine)

    def _open(
        self,
        form: Form,
        outer: Member,
        data: Bytes,
        required: bool,
        depth: int,
        names: list[str],
    ) -> Iterator[Member]:
        if form is Form.MODEL:
            if not self._wanted.startswith(outer.name + SEPARATOR):
                yield outer
        elif form is Form.LITERTLM:
            yield from _sections(outer.name, data)
        elif form in (Form.TEXT, Form.OTHER):
            is_named = required or self._wanted.startswith(outer.name + SEPARATOR)
            if is_named and (linked := linked_in(outer.name, data)):
                yield from linked
            elif form is Form.TEXT:
                yield from _arrays(outer.name, data) if is_named else _unasked(outer.name, data)
        else:
            bounds.enforce("archive nesting", depth + 1, bounds.ARCHIVE_DEPTH)
            yield from self._archive(form, outer.name, data, required, depth, names)

    def _archive(
        self, form: Form, outer: str, data: Bytes, required: bool, depth: int, names: list[str]
    ) -> Iterator[Member]:
        from tflops.sources.archives import Allowance, entries

        allowance = self._allowance = self._allowance or Allowance(data.size)
        unique = UniqueNames()
        for entry in entries(form, data, allowance):
            names.append(entry.name)
            # A compressed stream has no member name, and stands for its content.
            name = unique(f"{outer}{SEPARATOR}{entry.name}" if entry.name else outer)
            if not self._leads_to_wanted(name):
                continue
            expected = name == self._wanted or (required and not entry.name)
            try:
                head = entry.head()
                is_named = expected or self._wanted.startswith(name + SEPARATOR)
                is_needed = is_named or form_of(head) is not Form.OTHER
                content = entry.load() if is_needed else InMemory(head)
            except TflopsError as error:
                yield Member(name, error)
            else:
                yield from self.inside(Member(name, content), expected, depth + 1)
            if allowance.spent:
                return


def _sections(outer: str, data: Bytes) -> Iterator[Member]:
    from tflops.sources.litertlm import model_sections

    unique, sections = UniqueNames(), model_sections(data)
    data.expect([(start, start + HEAD_BYTES) for start, _ in (each.model for each in sections)])
    for name, (start, end), weights, bundle in sections:
        content: Bytes | TflopsError
        if not all(a <= b <= data.size for a, b in ((start, end), weights or (0, 0))):
            content = TflopsError("truncated: the file ends inside this model or its weights")
        else:
            content = data.part(start, end - start)
            if form_of(head := content.read(0, HEAD_BYTES)) is not Form.MODEL:
                content = TflopsError(why_not_a_model(head))
        weights_size = weights[1] - weights[0] if weights else None
        yield Member(
            f"{outer}{SEPARATOR}{unique(name)}", content, weights_size, language_bundle=bundle
        )


def _arrays(outer: str, data: Bytes) -> Iterator[Member]:
    from tflops.sources.c.arrays import model_arrays

    for name, content in model_arrays(data, is_c=named_like_c(outer)):
        yield Member(f"{outer}{SEPARATOR}{name}", content)


def _unasked(outer: str, data: Bytes) -> Iterator[Member]:
    """The C arrays in a text file that the user did not name. Documents only quote arrays."""
    # A hosted folder has tokenizers of many megabytes, and to search one is to fetch it.
    is_costly = data.is_remote and not named_like_c(outer)
    if is_costly or named_like_a_document(outer):
        return
    if not named_like_notes(outer):
        yield from _arrays(outer, data)
        return
    with suppress(TflopsError):
        for member in _arrays(outer, data):
            with suppress(TflopsError):
                member.read()
                yield member


def linked_in(outer: str, data: Bytes) -> list[Member]:
    """The models in a firmware image. They are numbered, since their addresses change."""
    from tflops.sources.firmware import linked_models

    is_something_else = named_like_a_model(outer) or named_like_c(outer)
    if not named_like_firmware(outer) and (
        is_something_else or is_foreign(data.read(0, HEAD_BYTES))
    ):
        return []
    unique = UniqueNames()
    return [
        Member(f"{outer}{SEPARATOR}{unique('model')}", each, is_linked=True)
        for each in linked_models(data)
    ]
