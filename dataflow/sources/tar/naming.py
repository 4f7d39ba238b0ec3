"""Notices shards whose files are not named as WebDataset has them, and says what is amiss."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from dataflow.errors import PlanError, printable, warn
from dataflow.storage.listing import is_image_extension

SORT = "write the files of a sample next to each other, as tar --sort=name does"
Named = Sequence[tuple[str, Sequence[str]]]  # Samples, each as its key and its extensions.

_MOST_COLUMNS = 64
_SUFFIXES_SEEN = 256  # The samples among which a suffix such as _mask is looked for.
_RENAME = "give a sample's files one folder and one name up to the first dot, as in"


def check_names(columns: Mapping[tuple[str, ...], int], first: Named, shard: str) -> None:
    """`columns` counts the samples that have each set of columns. `first` are the first samples."""
    total = sum(columns.values())
    if not total:
        raise PlanError(
            f"there are no samples in {shard}: a sample is made of files with an extension, "
            "outside hidden folders",
            "check the path, and name the files as in 0001.jpg and 0001.cls",
        )
    holders: Counter[str] = Counter()
    for names, count in columns.items():
        holders.update(dict.fromkeys(names, count))
    no_dots = "keep other dots out of the files' names, as in cat_1.jpg for cat.1.jpg"
    if len(holders) > _MOST_COLUMNS:
        raise PlanError(
            f"{shard} has files with {len(holders)} different extensions, such as "
            f"{list(holders)[-1]!r}, since an extension starts at a name's first dot",
            no_dots,
        )
    lone = {names: count for names, count in columns.items() if "image" not in names}
    dotted = [name for name in holders if "." in name and is_image_extension(name)]
    many = max(1, total // 4)
    if holders["image"] and sum(n for names, n in lone.items() if "label" in names) > many:
        cause, remedy = _why_apart(first)
        raise PlanError(f"in {shard} the images lie apart from their labels{cause}", remedy)
    if not holders["image"] and dotted:
        if len(dotted) > max(2, total) or max(holders[name] for name in dotted) <= total // 2:
            warn(
                f"In {shard} names such as {printable(dotted[-1])!r} have become columns, since an "
                f"extension starts at a name's first dot. To fix: {no_dots}."
            )
    elif holders["image"] and sum(lone.values()) > many:
        cause, remedy = _why_apart(first)
        warn(f"In {shard} {sum(lone.values()):,} samples have no image{cause}. To fix: {remedy}.")
    elif set(holders) <= {"tar", "tar.gz", "tgz"}:
        warn(f"{shard} holds other tar files. To read their images, unpack it and name those.")
    elif pair := _suffixed(first[:_SUFFIXES_SEEN]):
        warn(
            f"In {shard} {pair[0]} and {pair[1]} are two samples, each with an image of its own. "
            f"If they belong together, {_RENAME} 0001.jpg and 0001.mask.png."
        )


def _why_apart(first: Named) -> tuple[str, str]:
    """The end of a sentence that gives the cause, and the remedy."""
    images: dict[str, str] = {}
    others: dict[str, str] = {}
    for key, extensions in first:
        own = [e for e in extensions if "." not in e and is_image_extension(e)]
        (images if own else others).setdefault(key, f"{key}.{(own or extensions)[0]}")
    if images.keys() & others.keys():
        return "", SORT
    rename = f"{_RENAME} 0001.jpg and 0001.cls, and {SORT.replace('the files of a sample', 'them')}"
    if not (images and others):
        return "", rename
    image, other = (printable(next(iter(names.values()))) for names in (images, others))
    apart = image.rpartition("/")[0] != other.rpartition("/")[0]
    how = "are in different folders" if apart else "differ before their first dot"
    return f", since names such as {image} and {other} {how}", rename


def _suffixed(first: Named) -> tuple[str, str] | None:
    """Two files such as 1.jpg and 1_mask.png, if a good part of the samples make such pairs."""
    files = {
        key: printable(f"{key}.{own[0]}") for key, own in first if any(map(is_image_extension, own))
    }
    pairs: dict[str, list[tuple[str, str]]] = {}
    for key, file in files.items():
        if (parts := re.fullmatch(r"(.+)[_-]([A-Za-z]+)", key)) and parts[1] in files:
            pairs.setdefault(parts[2], []).append((files[parts[1]], file))
    most = max(pairs.values(), key=len, default=[])
    return most[0] if len(most) > max(1, len(files) // 4) else None
