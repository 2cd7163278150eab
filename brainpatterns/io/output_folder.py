"""The one way to fill an output folder: whole, and at the cost of nothing but the same scans' old results."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from brainpatterns.errors import InputError
from brainpatterns.io.atomic import copy_permissions, in_use, nearest_existing, real, unused_name, writing
from brainpatterns.io.output_file import Inputs, identities
from brainpatterns.io.reading import source_files
from brainpatterns.io.record import RECORD, Record, checksum
from brainpatterns.io.unrecorded import inferred_record
from brainpatterns.options import REPLACE
from brainpatterns.text import listing

# Each ID's file, or else a hash of the scan.
Scans: TypeAlias = Mapping[str, Path | str]

_OR_REPLACE = f"Choose another folder, or have them replaced ({REPLACE})."


class OutputFolder:
    """Results on their way to `path`. Write each to `folder / name`, which lies in the hidden `staging`.

    Attributes
    ----------
    replace
        Whether earlier results may go even if they are of other scans or another task, or have been edited.
    failed
        The IDs of the claimed scans that got no result.
    """

    def __init__(self, path: str | Path, replace: bool = False, inputs: Inputs = ()) -> None:
        self.path, self.replace, self._inputs = Path(path), replace, list(inputs)
        self.record, self._record_name = Record(), RECORD
        self.failed: Iterable[str] = ()
        self._scans: Scans = {}
        self._checksums: dict[str, str | None] = {}
        with writing(path):
            existing = nearest_existing(path)
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, and the results need a folder. Choose another name.")
        self.staging = existing / f".{uuid.uuid4().hex}.staging"

    def __truediv__(self, name: str) -> Path:
        return self.staging / name

    def claim(
        self, task: str, scans: Scans, patterns: Iterable[str] = (), inputs: Inputs = (), record: str = RECORD
    ) -> None:
        """Say what is coming, to be refused before the work if it would cost anything. The first claim holds.

        `patterns` are globs of the files to be written. Results under another `record` name are left alone,
        so several sets can share a folder.
        """
        if self.record.task:
            return
        self.record.task, self._scans, self._record_name = task, scans, record
        self._inputs += [*inputs, *(scan for scan in scans.values() if isinstance(scan, Path))]
        found = (name for each in patterns for name in glob.glob(each, root_dir=self.path))  # noqa: PTH207
        with writing(self.path):
            self._outgoing([record, *(Path(name).as_posix() for name in found)])

    @contextmanager
    def filled(self) -> Iterator["OutputFolder"]:
        """The results take the old ones' place once the block succeeds. If they cannot, they are kept."""
        with writing(self.path):
            self.staging.mkdir()
        try:
            yield self
            with writing(self.path):
                self._deliver()
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)

    def _deliver(self) -> None:
        files = sorted(file for file in self.staging.rglob("*") if file.is_file())
        self.record.files = {file.relative_to(self.staging).as_posix(): checksum([file]) for file in files}
        failed = set(self.failed)
        done = [id_ for id_ in self._scans if id_ not in failed]
        self.record.scans = {id_: sum_ for id_ in done if (sum_ := self._checksum(id_))}
        self.record.write(self / self._record_name)
        names = [*self.record.files, self._record_name]
        real(self.path).mkdir(parents=True, exist_ok=True)
        try:
            with writing(self.path):
                self._exchange(self._outgoing(names), names)
        except InputError as error:
            kept = self.staging.rename(unused_name(self.path / "results"))
            raise InputError(f"{error} The new results are kept in {kept}.") from error

    def _outgoing(self, names: list[str]) -> list[str]:
        """The earlier results, which go. Raises if these `names` would cost anything else."""
        task, path = self.record.task, self.path
        earlier = Record.read(path / self._record_name) or inferred_record(path, task, self._record_name)
        own = [name for name in earlier.files if (path / name).is_file()] if earlier else []
        taken = {name: identities([path / name]) for name in names if os.path.lexists(path / name)}
        if not own and not taken:
            return []
        inputs = identities(self._inputs)
        if read := [name for name, file in taken.items() if file & inputs]:
            raise InputError(f"The results would replace the input {path / read[0]}. Choose another folder.")
        # By identity, since Windows and macOS ignore the letter case of a name.
        ours = identities(path / name for name in own)
        if foreign := [name for name, file in taken.items() if not file & ours]:
            raise InputError(
                f"{path} holds {listing(foreign)}, which the results would replace, and which no run here "
                "is known to have written. Choose another folder, or move what is in the way."
            )
        own = [name for name in own if not identities([path / name]) & inputs]
        if earlier and not self.replace and set(own) - {self._record_name}:
            self._check_is_rerun(earlier, own)
        for name in own:
            try:
                (path / name).replace(path / name)  # Windows refuses even this while a file is open.
            except PermissionError as error:
                raise InputError(in_use(path / name)) from error
        return own

    def _check_is_rerun(self, earlier: Record, own: list[str]) -> None:
        if earlier.task != self.record.task:
            raise InputError(
                f'{self.path} holds the results of another task, "{earlier.task}". {_OR_REPLACE}'
            )
        if others := [
            id_
            for id_, sum_ in earlier.scans.items()
            if id_ not in self._scans or (sum_ and sum_ != self._checksum(id_))
        ]:
            namesakes = " A scan whose content has changed is another." * any(map(self._scans.get, others))
            raise InputError(
                f"{self.path} holds results for other scans: {listing(others)}.{namesakes} {_OR_REPLACE}"
            )
        sums = earlier.files
        if edited := [name for name in own if sums[name] and sums[name] != checksum([self.path / name])]:
            raise InputError(f"{self.path} holds results that were edited: {listing(edited)}. {_OR_REPLACE}")

    def _checksum(self, id_: str) -> str | None:
        """IDs do not tell scans apart, since many are called T1 or sub-01."""
        scan = self._scans[id_]
        if isinstance(scan, str):
            return scan
        if id_ not in self._checksums:
            with suppress(OSError, ValueError):  # The reader says what is wrong with the file.
                self._checksums[id_] = checksum(source_files(scan))
        return self._checksums.get(id_)

    def _exchange(self, old: list[str], new: list[str]) -> None:
        """Move the old files aside and the new ones in, or undo it all."""
        targets, aside = {name: real(self.path / name) for name in new}, []
        for name, target in targets.items():
            copy_permissions(target, self / name)
        with ExitStack() as undo:
            for file in (targets.get(name, self.path / name) for name in old):
                aside.append(file.replace(file.with_name(f".{uuid.uuid4().hex}.old")))
                undo.callback(aside[-1].replace, file)
            for name, target in targets.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self / name, target)
                undo.callback(shutil.move, target, self / name)
            undo.pop_all()
        for file in aside:
            with suppress(OSError):
                file.unlink()


Out: TypeAlias = str | Path | OutputFolder


@contextmanager
def filling(out: Out, replace: bool = False, inputs: Inputs = ()) -> Iterator[OutputFolder]:
    """A folder that is being filled already is left for its own block to finish."""
    if isinstance(out, OutputFolder):
        out.replace |= replace
        yield out
    else:
        with OutputFolder(out, replace, inputs).filled() as folder:
            yield folder
