"""Reads the files that a project file names into its data, and remembers where each part came from."""

import glob
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.fields import one_or_many
from seatrial.spec.loading.files import DATA_ENDINGS, YAML_ENDINGS, Document, read_document, read_text
from seatrial.spec.loading.problems import MOST_ENTRIES, TOO_MANY_ENTRIES, Location, M, dotted, validate
from seatrial.spec.loading.table import GOLDEN_TABLE, TEST_TABLE, TableShape
from seatrial.spec.project import ToolFile
from seatrial.spec.redteam import FINDS_FILE
from seatrial.spec.tool import from_vendor_form, listed_tools

_Entry = tuple[Any, Document, Location]
Locate = Callable[[Path], Path]  # from a path that the project names to the one that is read

_SECTIONS_WITH_CASES = ("tests", "golden_sets", "red_team")


def _filled(section: Any) -> Any:
    """The section without the keys that have nothing after them."""
    return {k: v for k, v in section.items() if v is not None} if isinstance(section, dict) else section


def matching_files(project_file: Path, pattern: str, locate: Locate = Path) -> list[Path]:
    """The data files that a project file means by a path, a folder or a glob."""
    root = project_file.parent
    pattern = pattern.replace("\\", "/")
    named = locate(root / pattern)
    if named.is_file():
        return [named]
    wanted = pattern if named == root / pattern else str(named)
    wanted = f"{glob.escape(wanted)}/**" if named.is_dir() else wanted
    names = sorted(glob.glob(wanted, root_dir=root, recursive=True))  # noqa: PTH207
    found = [locate(root / each) for each in names]
    # A spreadsheet that is open leaves a lock file beside itself.
    return [
        path
        for path in found
        if path.suffix.lower() in DATA_ENDINGS and path != project_file and not path.name.startswith("~$")
    ]


class Assembly:
    """The data of a project file, with its tests, golden sets, probes, tools, tables and prompt read in."""

    def __init__(self, path: Path, locate: Locate = Path, *, with_cases: bool = True) -> None:
        self._path, self._locate = path.absolute(), locate
        self._document = read_document(path)
        self._origins: dict[Location, list[_Entry]] = {}
        self.problems: list[str] = []
        self.slips = list(self._document.slips)  # what can be read, though it is not what was meant
        if not isinstance(self._document.data, dict):
            raise InputError(f"{self._document.name}:1: must be a mapping, with at least name and agent")
        self.data: dict[str, Any] = {key: _filled(value) for key, value in _filled(self._document.data).items()}
        self.data.pop("$schema", None)
        if not with_cases:
            self.data = {key: value for key, value in self.data.items() if key not in _SECTIONS_WITH_CASES}
        self._read_agent()
        self._read_list(self.data, ("tests",), TEST_TABLE)
        if with_cases and locate(self._path.with_name(FINDS_FILE)).is_file():
            self._list_finds()
        self._read_list(self.data.get("red_team"), ("red_team", "probes"))
        self._read_golden_sets()
        self._read_tables()

    def _list_finds(self) -> None:
        if isinstance(section := self.data.setdefault("red_team", {}), dict):
            listed = section.get("probes", [])
            section["probes"] = [*(listed if isinstance(listed, list) else [listed]), FINDS_FILE]

    def validated(self, model: type[M]) -> M:
        """The data as this model. If it does not fit, the error also has the problems noted so far."""
        try:
            return validate(model, self.data, self.place)
        except InputError as error:
            raise InputError(self.problems + self.slips + error.problems) from None

    def place(self, location: Location) -> str:
        """The file, line and key that a location in `data` came from."""
        document = self._document
        for prefix, entries in self._origins.items():
            index = location[len(prefix)] if len(location) > len(prefix) else None
            if location[: len(prefix)] == prefix and isinstance(index, int):
                item, document, origin = entries[index]
                inside = location[len(prefix) + 1 :]
                name = item.get("name") or item.get("id") if isinstance(item, dict) else None
                labels = [repr(name[:80]) if isinstance(name, str) else "", dotted(inside)]
                return ": ".join(filter(None, [document.place((*origin, *inside)), *labels]))
        return ": ".join(filter(None, [document.place(location), dotted(location)]))

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.problems

    def _mistake(self, location: Location, problem: str) -> InputError:
        return InputError(f"{self._document.place(location)}: {dotted(location)}: {problem}")

    def _files(self, pattern: str, location: Location) -> list[Path]:
        files = matching_files(self._path, pattern, self._locate)
        if not files:
            raise self._mistake(location, f"no file matches {pattern!r}")
        return files

    def _entries(self, path: Path, key: str, table: TableShape | None) -> list[_Entry]:
        document = read_document(path, table)
        data: Any = document.data
        origin: Location = ()
        if isinstance(data, dict) and data.keys() - {"$schema"} == {key}:
            data, origin = data[key], (key,)
        self.slips += document.slips
        # `[]` in YAML or JSON says so on purpose.
        is_blank = data is None and path.name != FINDS_FILE  # whose last find may have been deleted
        if is_blank or (data == [] and path.suffix.lower() not in (*YAML_ENDINGS, ".json")):
            self.slips.append(f"{document.name}: has no {key}. Fill it in, or remove it")
        if table and table.takes_other_columns and isinstance(data, list):
            data = [table.without_other_keys(row) for row in data]
        if isinstance(data, list):
            return [(item, document, (*origin, index)) for index, item in enumerate(data)]
        return [] if data is None else [(data, document, origin)]

    def _gather(self, listed: Any, location: Location, table: TableShape | None) -> list[Any]:
        entries: list[_Entry] = []
        seen: set[Path] = set()
        for index, item in enumerate(listed if isinstance(listed, list) else [listed]):
            origin = (*location, index)
            if not isinstance(item, str):
                entries.append((item, self._document, origin))
                continue
            with self._noting_problems():
                for path in self._files(item, origin):
                    if path.resolve() not in seen and len(entries) <= MOST_ENTRIES:
                        seen.add(path.resolve())
                        with self._noting_problems():
                            entries += self._entries(path, str(location[-1]), table)
        if len(entries) > MOST_ENTRIES:
            raise self._mistake(location, TOO_MANY_ENTRIES)
        self._origins[location] = entries
        return [item for item, _, _ in entries]

    def _read_list(self, section: Any, location: Location, table: TableShape | None = None) -> None:
        if isinstance(section, dict) and location[-1] in section:
            section[location[-1]] = self._gather(section[location[-1]], location, table)

    def _read_golden_sets(self) -> None:
        sets = self.data.get("golden_sets")
        for name, rows in list(sets.items()) if isinstance(sets, dict) else ():
            known = len(self.problems)
            rows = self._gather(rows, ("golden_sets", name, "rows"), GOLDEN_TABLE)
            if len(self.problems) == known:
                self.data["golden_sets"][name] = {"name": name, "rows": rows}
            else:
                del self.data["golden_sets"][name]

    def _read_tables(self) -> None:
        backend = self.data.get("backend")
        if isinstance(backend, dict) and isinstance(file := backend.get("state"), str):
            del backend["state"]
            with self._noting_problems():
                if not (path := self._locate(self._path.parent / file.replace("\\", "/"))).exists():
                    raise self._mistake(("backend", "state"), f"there is no file {file!r}")
                document = read_document(path)
                self.slips += document.slips
                backend["state"] = document.data

    def _read_agent(self) -> None:
        agent = self.data.get("agent")
        if not isinstance(agent, dict):
            return
        if isinstance(file := agent.get("system_prompt_file"), str):
            location = ("agent", "system_prompt_file")
            with self._noting_problems():
                if "system_prompt" in agent:
                    raise self._mistake(location, "give this or system_prompt, not both")
                if not (path := self._locate(self._path.parent / file.replace("\\", "/"))).exists():
                    raise self._mistake(location, f"there is no file {file!r}")
                agent["system_prompt"] = read_text(path)
                if not agent["system_prompt"].strip():
                    self.slips += self._mistake(location, f"{file!r} is empty. Fill it in, or remove this key").problems
        if isinstance(tools := one_or_many(agent.get("tools")), list):
            entries: list[_Entry] = []
            for index, tool in enumerate(tools):
                with self._noting_problems():
                    entries += self._tools(tool, ("agent", "tools", index))
            entries = self._origins["agent", "tools"] = self._amended(entries)
            agent["tools"] = [tool for tool, _, _ in entries]

    def _amended(self, entries: list[_Entry]) -> list[_Entry]:
        """Merges each entry that names a tool from a file into that tool, so that it can add a policy or a mock."""
        tools: list[_Entry] = []
        from_files: dict[str, int] = {}
        for tool, document, origin in entries:
            name = tool.get("name") if isinstance(tool, dict) else None
            if isinstance(name, str) and document is not self._document:
                from_files[name] = len(tools)
            elif isinstance(name, str) and (index := from_files.pop(name, None)) is not None:
                tools[index] = tools[index][0] | tool, document, origin
                continue
            tools.append((tool, document, origin))
        return tools

    def _definitions(self, path: Path) -> Iterator[_Entry]:
        for entry, document, origin in self._entries(path, "tools", None):
            for definition, at in listed_tools(entry):
                yield definition, document, (*origin, *at)

    def _tools(self, entry: Any, location: Location) -> list[_Entry]:
        if isinstance(entry, str) and entry.lower().endswith(DATA_ENDINGS):
            entry = {"file": entry}
        if not isinstance(entry, dict) or "file" not in entry:
            return [(entry, self._document, location)]
        source = validate(ToolFile, entry, lambda at: f"{self._document.place((*location, *at))}: {dotted(at)}")
        entries: list[_Entry] = []
        unmatched = set(source.read_only)
        for path in self._files(source.file, location):
            for item, document, origin in self._definitions(path):
                tool = from_vendor_form(item) if isinstance(item, dict) else item
                name = str(tool.get("name")) if isinstance(tool, dict) else ""
                if name and (matching := {each for each in source.read_only if fnmatchcase(name, each)}):
                    tool, unmatched = tool | {"read_only": True}, unmatched - matching
                entries.append((tool, document, origin))
        if unmatched:
            raise self._mistake((*location, "read_only"), f"no tool matches {', '.join(sorted(unmatched))}")
        return entries
