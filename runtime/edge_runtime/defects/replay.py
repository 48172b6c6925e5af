"""What the edits of a log mean for a base's defects, after a sync or in an export."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from edge_galleries.defect_chunks import StoredDefect, read_chunk, read_defects, read_files, rewrite_chunk, write_files
from edge_galleries.manifest import DefectAddition, DefectChunk, DefectRemoval, Edit, View, class_hash
from edge_galleries.writer import Writer
from edge_runtime.gallery.wording import label_key

Change = Callable[[StoredDefect], StoredDefect | None]


@dataclass
class DefectReplay:
    edits: list[Edit]  # The log of defects from now on.
    chunks: list[DefectChunk]  # The store from now on.
    done: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def view(self, view: View) -> View:
        """The first 16-bit photos of a bundle settle its depth."""
        depths = [edit.bits for edit in self.edits if isinstance(edit, DefectAddition) and edit.bits]
        return replace(view, bit_depth=view.bit_depth or max(depths, default=None))


def plan_defects(writer: Writer, edits: Sequence[Edit], base: Sequence[DefectChunk], alone: bool) -> DefectReplay:
    """`base` is empty where it has no store. It is `alone` if it has no other part, and must then keep a defect."""
    removals = [edit for edit in edits if isinstance(edit, DefectRemoval)]
    additions = [edit for edit in edits if isinstance(edit, DefectAddition)]
    plan = DefectReplay([], list(base))
    if not (removals or additions):
        return plan
    lacking = writer.lacking({name for each in additions for name in each.files()})
    if lost := sum(each.chunk.count for each in additions if each.files() & lacking):
        plan.warnings.append(
            f"{lost} taught defect(s) are lost, as their files in the bundle are damaged. Add them again."
        )
    additions = [each for each in additions if not each.files() & lacking]
    held, taught = read_defects(writer, base), read_defects(writer, (each.chunk for each in additions))

    if held:  # A removal is spent once the base has nothing that it would take out for good.
        own = {each.id: each for each in taught}
        wanted = {
            key
            for each in held
            if not (each.id in own and _agree(own[each.id], each, strictly=True))
            for key in _keys(each)
        }
        removals = [removal for removal in removals if removal.key in wanted]
    standing = {removal.key for removal in removals}
    kept = {each.id: each for each in held if standing.isdisjoint(_keys(each))}
    if alone and not kept and not taught:
        kept = {each.id: each for each in held}
        plan.warnings.append(
            "The removals were not replayed, because they would leave no defect. They wait in the log."
        )

    spelling = {label_key(each.label): each.label for each in kept.values()}

    def unless_held(defect: StoredDefect) -> StoredDefect | None:
        return None if defect.id in kept else replace(defect, label=spelling.get(label_key(defect.label), defect.label))

    additions = changed_additions(writer, additions, unless_held)
    plan.edits = [*removals, *additions]
    plan.chunks = changed_chunks(writer, base, lambda each: kept.get(each.id)) + [each.chunk for each in additions]
    plan.done += _by_class("removed from", (each for each in held if each.id not in kept))
    plan.done += _by_class("added to", (each for each in taught if each.id not in kept))
    if twins := [(each, kept[each.id]) for each in taught if each.id in kept]:
        plan.done.append(f"{len(twins)} taught defect(s) are in the new base, and have left the log.")
    plan.warnings += [
        f"The defect {ours.id} in {ours.name} was taught as {ours.label!r}, and the new base has it as "
        f"{theirs.label!r}{' with other notes' * (label_key(ours.label) == label_key(theirs.label))}, which now counts."
        for ours, theirs in twins
        if not _agree(ours, theirs)
    ]
    return plan


def changed_chunks(writer: Writer, chunks: Iterable[DefectChunk], change: Change) -> list[DefectChunk]:
    return [new for chunk in chunks if (new := rewrite_chunk(writer, writer.put, chunk, change))]


def changed_additions(writer: Writer, additions: Iterable[DefectAddition], change: Change) -> list[DefectAddition]:
    """A photo's file goes with the last of its defects."""
    found = []
    for addition in additions:
        if (chunk := rewrite_chunk(writer, writer.put, addition.chunk, change)) == addition.chunk:
            found.append(addition)
        elif chunk:
            names = dict.fromkeys(name for each in read_chunk(writer, chunk)[0] for name in (each.sha256, each.id))
            originals = write_files(writer.put, read_files(writer, addition.originals, names))
            found.append(replace(addition, chunk=chunk, originals=originals))
    return found


def _agree(ours: StoredDefect, theirs: StoredDefect, strictly: bool = False) -> bool:
    """`strictly` is for one that was removed and added again, perhaps to be rid of a note."""
    return (
        label_key(ours.label) == label_key(theirs.label)
        and theirs.has_notes_of(ours)
        and (not strictly or ours.has_notes_of(theirs))
    )


def _keys(defect: StoredDefect) -> tuple[str, ...]:
    """Those of the removals that take it out."""
    return defect.id, defect.sha256, class_hash(defect.label)


def _by_class(verb: str, defects: Iterable[StoredDefect]) -> Iterator[str]:
    for label, count in Counter(defect.label for defect in defects).items():
        yield f"Replayed: {count} defect(s) {verb} {label!r}."
