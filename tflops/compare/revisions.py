"""`git:REF` as a baseline: each path as that revision has it."""

from collections.abc import Iterable

from tflops.compare.old_models import Models, by_member
from tflops.compare.placement import Placement
from tflops.errors import TflopsError
from tflops.sources.files import load
from tflops.sources.git import Repository, Revision
from tflops.sources.keys import Key, absolute_key, address_of, is_below, is_hosted
from tflops.sources.members import Member
from tflops.sources.search import linked_in, members


class InGit:
    def __init__(self, ref: str) -> None:
        self._ref = ref
        self._by_root: dict[str, Revision | TflopsError] = {}
        self._placed: dict[Placement, Revision] = {}

    def placements(self, top: Key, *, is_a_named_folder: bool) -> list[Placement]:
        if is_hosted(top):
            raise TflopsError(
                f"git:{self._ref} is for the files in a repository, and not for a URL"
            )
        repository = Repository(folder := address_of(top) + "/", purpose=f"git:{self._ref}")
        if repository.root not in self._by_root:
            try:
                self._by_root[repository.root] = Revision(repository, self._ref)
            except TflopsError as error:
                self._by_root[repository.root] = error
        if isinstance(revision := self._by_root[repository.root], TflopsError):
            raise revision
        placement = Placement(root := absolute_key(repository.root))
        if not is_below(top, root):  # a link leads into the repository
            inside = repository.inside(folder + "file") or "file"
            placement = Placement(top, tuple(inside.split("/")[:-1]))
        self._placed[placement] = revision
        return [placement]

    def files(self, placement: Placement) -> Iterable[Key]:
        return (tuple(path.split("/")) for path in self._placed[placement].blobs)

    def models(self, placement: Placement, file: Key) -> Models:
        revision = self._placed[placement]
        if not (blob := revision.blob_at("/".join(file))):
            return {}
        name = f"git:{self._ref}:{blob.path}"
        try:
            data = load(address_of(placement.new_key(file)))
        except (OSError, TflopsError):
            data = None  # it is gone
        is_gone = data is None
        if data is None or not revision.holds(blob, data):
            data = revision.load(blob)
        found = list(members(Member(name, data), required=False))
        # A file that is still there is opened only as a partner, so the user has named it.
        return by_member(name, found if found or is_gone else linked_in(name, data))
