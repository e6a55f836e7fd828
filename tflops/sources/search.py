"""Find the models in a file, through any containers around them.

A file may be a model, an archive, a `.litertlm` bundle, source code with a model in an array, or
firmware. Containers can nest, and each adds `::name` to the address of what is in it.

Two arguments recur. `wanted` is the full address of the one member that the user asked for, or is
empty for all members. `required` says that it is an error to find no model, which is so for a file
that the user named, but not for one that was found in a folder.
"""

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
    is_another_format,
    may_hold_a_model,
    named_like_a_document,
    named_like_a_model,
    named_like_c,
    named_like_firmware,
    named_like_plain_text,
    why_no_model_inside,
    why_not_a_model,
)

if TYPE_CHECKING:
    from tflops.sources.archives import UnpackingLimit


def each_model(source: Source, folder: str = "", *, required: bool = True) -> Iterator[Member]:
    """Open a source, and yield every model in it."""
    return members(*open_source(source, folder), required=required)


def members(whole: Member, wanted: str = "", *, required: bool = True) -> Iterator[Member]:
    """Yield every model in an opened file. What cannot be read is yielded with its error."""
    found = False
    for member in _Search(wanted).inside(whole, required and not wanted, depth=0):
        found = True
        yield member
    if wanted and not found:
        names = _name_list(
            [member.name for member in members(whole) if isinstance(member.content, Bytes)]
        )
        # What follows a URL's :: may have been meant as a part of its query, which is secret.
        name = whole.name if is_url(whole.name) else wanted
        yield Member(name, TflopsError(f"no such model; the file holds {names or 'none'}"))


def shipped_in(whole: Member, wanted: str = "") -> list[Member]:
    """Return the models in any file, including those that are linked into firmware."""
    return list(members(whole, wanted, required=False)) or models_in_firmware_file(whole)


def models_in_firmware_file(whole: Member) -> list[Member]:
    """Return the models that are linked into a file, if it is named like firmware or a program."""
    with suppress(TflopsError):
        is_firmware = named_like_firmware(whole.name) or has_no_extension(whole.name)
        if is_firmware and form_of(whole.data.read(0, HEAD_BYTES)) in (Form.TEXT, Form.OTHER):
            return linked_in(whole.name, whole.data)
    return []


def main_model(whole: Member, wanted: str = "") -> tuple[Member, list[Member]]:
    """Return a file's main model and its other models, or raise if there is no main one.

    The main model is the only one, or else the prefill-decode model of a language model's bundle.
    """
    found = list(members(whole, wanted))
    mains = [each for each in found if each.is_prefill_decode] if len(found) > 1 else found
    if len(mains) != 1 or len({each.bundle for each in found}) > 1:
        names = _name_list([each.name for each in found])
        raise TflopsError(f"{whole.name}: it holds {len(found)} models; choose one: {names}")
    return mains[0], [each for each in found if each is not mains[0]]


def only_model(whole: Member, wanted: str = "", *, zeros: bool = False) -> tuple[str, Model]:
    """Read a file's main model, and return it with its name."""
    main, _ = main_model(whole, wanted)
    with about(main.name):
        return main.name, main.read(zeros=zeros)


def _name_list(names: list[str]) -> str:
    more = f", and {len(names) - 20} more that `tflops scan` lists" if len(names) > 20 else ""
    return ", ".join(names[:20]) + more


def _must_hold_a_model(name: str, head: bytes) -> bool:
    """Whether it is an error to find no model here. An LFS pointer may hide any archive."""
    return may_hold_a_model(name) if head.startswith(LFS_POINTER) else named_like_a_model(name)


def _is_bundle(name: str, form: Form, head: bytes) -> bool:
    """Whether the file is a `.litertlm` or a `.task`.

    A `.task` is a zip. Only its name, or the padding that MediaPipe puts first, sets it apart.
    """
    is_task = name.lower().endswith(".task") or head.startswith(b"\0")
    return form is Form.LITERTLM or (form is Form.ZIP and is_task)


class _Search:
    """A search through the nested containers of one file, which share one limit on unpacking."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted
        self._limit: UnpackingLimit | None = None

    def inside(self, outer: Member, required: bool, depth: int) -> Iterator[Member]:
        """Yield the models in a file. If they are `required`, a file with none yields an error."""
        name, data = outer.name, outer.content
        if isinstance(data, TflopsError):
            yield outer
            return
        names: list[str] = []
        found = False
        try:
            with faults_as_errors():
                form = form_of(head := data.read(0, HEAD_BYTES))
                wants_a_member = self._wanted.startswith(name + SEPARATOR)
                is_bundle = _is_bundle(name, form, head) and not wants_a_member
                for member in self._members_of(form, outer, data, required, depth, names):
                    if self._leads_to_wanted(member.name):
                        found = True
                        yield (
                            member._replace(bundle=Bundle(name, data.size)) if is_bundle else member
                        )
        except TflopsError as error:
            yield Member(name, error)
            return
        if not found and not self._wanted and (required or _must_hold_a_model(name, head)):
            is_plain_file = form in (Form.TEXT, Form.OTHER)
            reason = why_not_a_model(head) if is_plain_file else why_no_model_inside(names)
            is_unpulled = head.startswith(LFS_POINTER) and not depth
            yield Member(name, Unavailable(reason) if is_unpulled else TflopsError(reason))

    def _leads_to_wanted(self, name: str) -> bool:
        """Whether this is the wanted member, a container of it, or something inside it."""
        mine = name + SEPARATOR
        wanted = self._wanted + SEPARATOR
        return not self._wanted or mine.startswith(wanted) or wanted.startswith(mine)

    def _members_of(
        self,
        form: Form,
        outer: Member,
        data: Bytes,
        required: bool,
        depth: int,
        names: list[str],
    ) -> Iterator[Member]:
        """Yield the models in a file of this form. An archive adds its members to `names`."""
        if form is Form.MODEL:
            if not self._wanted.startswith(outer.name + SEPARATOR):
                yield outer
        elif form is Form.LITERTLM:
            yield from _litertlm_models(outer.name, data)
        elif form in (Form.TEXT, Form.OTHER):
            is_named = required or self._wanted.startswith(outer.name + SEPARATOR)
            if is_named and (linked := linked_in(outer.name, data)):
                yield from linked
            elif form is Form.TEXT:
                yield from (
                    _c_array_models(outer.name, data)
                    if is_named
                    else _arrays_in_unnamed_file(outer.name, data)
                )
        else:
            bounds.enforce("archive nesting", depth + 1, bounds.ARCHIVE_DEPTH)
            yield from self._archive_members(form, outer.name, data, required, depth, names)

    def _archive_members(
        self, form: Form, outer: str, data: Bytes, required: bool, depth: int, names: list[str]
    ) -> Iterator[Member]:
        from tflops.sources.archives import UnpackingLimit, entries

        limit = self._limit = self._limit or UnpackingLimit(data.size)
        unique = UniqueNames()
        for entry in entries(form, data, limit):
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
            if limit.is_exceeded:
                return


def _litertlm_models(outer: str, data: Bytes) -> Iterator[Member]:
    from tflops.sources.litertlm import model_sections

    unique = UniqueNames()
    sections = model_sections(data)
    data.expect([(each.model[0], each.model[0] + HEAD_BYTES) for each in sections])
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


def _c_array_models(outer: str, data: Bytes) -> Iterator[Member]:
    from tflops.sources.c.arrays import model_arrays

    for name, content in model_arrays(data, is_c=named_like_c(outer)):
        yield Member(f"{outer}{SEPARATOR}{name}", content)


def _arrays_in_unnamed_file(outer: str, data: Bytes) -> Iterator[Member]:
    """Yield the models in a text file that the user did not name.

    Documents are skipped, since they only quote arrays. A `.txt` or a log may hold either a whole
    array or a quote, so only the models that can be read are yielded from those.
    """
    # A hosted folder has tokenizers of many megabytes, and to search one is to fetch it.
    is_costly = data.is_remote and not named_like_c(outer)
    if is_costly or named_like_a_document(outer):
        return
    if not named_like_plain_text(outer):
        yield from _c_array_models(outer, data)
        return
    with suppress(TflopsError):
        for member in _c_array_models(outer, data):
            with suppress(TflopsError):
                member.read()
                yield member


def linked_in(outer: str, data: Bytes) -> list[Member]:
    """Return the models in a firmware image. They are numbered, as addresses change by build."""
    from tflops.sources.firmware import linked_models

    is_something_else = named_like_a_model(outer) or named_like_c(outer)
    if not named_like_firmware(outer) and (
        is_something_else or is_another_format(data.read(0, HEAD_BYTES))
    ):
        return []
    unique = UniqueNames()
    return [
        Member(f"{outer}{SEPARATOR}{unique('model')}", each, is_linked=True)
        for each in linked_models(data)
    ]
