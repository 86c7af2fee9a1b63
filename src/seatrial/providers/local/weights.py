"""From a model's name to a GGUF file on this machine. Once it is here, the hub is not asked again."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from seatrial.core.errors import SetupError
from seatrial.core.ids import digest
from seatrial.system import cache_folder, written_whole

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quantization>\w+)|/(?P<file>.+\.gguf))?")
_PART = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")
_PREFERRED_QUANTIZATIONS = ("Q4_K_M", "Q8_0", "Q4_0")
_SMALL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


class DownloadError(SetupError):
    """The hub cannot be reached, or does not give out the model."""


def find_weights(name: str, root: Path, stop_if_cancelled: Callable[[], None]) -> Path:
    path = root / Path(name).expanduser()
    if path.is_file():
        return path.resolve()
    if (path / "config.json").is_file():
        files = sorted((file.name, file.stat().st_mtime_ns) for file in path.iterdir() if file.is_file())
        converted = _cached(path.name, [str(path.resolve()), files])
        if not converted.exists():
            _convert(name, path, converted, lambda: None, stop_if_cancelled)
        return converted
    on_hub = _HUB_NAME.fullmatch(name)
    is_mistyped_path = name.lower().endswith(".gguf") and (name.count("/") < 2 or path.parents[1].is_dir())
    if not on_hub or is_mistyped_path or path.is_dir():
        raise SetupError(f"local/{name} is not a hub model's name (OWNER/MODEL), and there is no model at {path}.")
    converted = _cached(on_hub["repo"], name)
    pointer = converted.with_suffix(".path")  # to a GGUF file in the hub's own cache
    if converted.exists():
        return converted
    if pointer.exists() and (downloaded := Path(pointer.read_text("utf-8"))).exists():
        return downloaded

    repo = _Repository(on_hub["repo"], stop_if_cancelled)
    if parts := choose_gguf(name, repo.files, on_hub["quantization"], on_hub["file"]):
        downloaded = repo.download(parts, show_progress=True)
        with written_whole(pointer) as draft:
            draft.write_text(str(downloaded), "utf-8")
        return downloaded
    if "config.json" not in repo.files:
        raise SetupError(f"local/{name} has neither a GGUF file nor a model that can be converted.")
    folder = repo.download([file for file in _SMALL_FILES if file in repo.files]).parent
    tensors = [file for file in repo.files if re.fullmatch(r"model[^/]*\.safetensors", file)]
    _convert(name, folder, converted, lambda: repo.download(tensors, show_progress=True), stop_if_cancelled)
    return converted


def choose_gguf(name: str, files: Sequence[str], quantization: str | None, file: str | None) -> list[str]:
    """The file to run, then its further parts. Empty if there is none and none was asked for."""
    models = [f for f in sorted(files) if f.endswith(".gguf") and "mmproj" not in f.lower()]
    firsts = [f for f in models if not (part := _PART.search(f)) or int(part[1]) == 1]
    if file:
        chosen = [f for f in firsts if f == file]
    else:
        wanted = (quantization,) if quantization else _PREFERRED_QUANTIZATIONS
        chosen = [f for tag in wanted for f in firsts if re.search(rf"(^|[-_./]){tag}[-.]", f, re.I)]
        if not quantization and len(firsts) <= 1:
            chosen = firsts
            if not chosen:
                return []
    if not firsts:
        raise SetupError(f"local/{name} names a GGUF file, and that repository has none.")
    if not chosen:
        raise SetupError(
            f"local/{name} does not name one GGUF file. Write local/OWNER/MODEL/FILE, with one of: {', '.join(firsts)}"
        )
    return [f for f in models if _PART.sub("", f) == _PART.sub("", chosen[0])]


def _cached(label: str, identity: object) -> Path:
    return cache_folder() / "models" / f"{label.replace('/', '--')}-{digest(identity)[:8]}.gguf"


def _convert(
    name: str, folder: Path, target: Path, fetch_tensors: Callable[[], object], stop: Callable[[], None]
) -> None:
    from seatrial.providers.local.convert import Checkpoint, NotConvertibleError

    try:
        checkpoint = Checkpoint(folder)
        fetch_tensors()
        print(f"Converting {name} for llama.cpp. This is done only once.", file=sys.stderr)
        with written_whole(target) as draft:
            checkpoint.write_gguf(draft, stop)
    except (NotConvertibleError, KeyError, ValueError) as error:
        why = f"it does not give {error}" if isinstance(error, KeyError) else error
        raise SetupError(f"local/{name} cannot be converted: {why}. Name a GGUF build of it instead.") from None


class _Repository:
    """One revision of a model on the hub."""

    def __init__(self, name: str, stop_if_cancelled: Callable[[], None]) -> None:
        from huggingface_hub import model_info

        self._name = name
        self._stop_if_cancelled = stop_if_cancelled
        try:
            info = model_info(name)
        except Exception as error:
            raise self._failure(error) from None
        self._revision = info.sha
        self.files = [sibling.rfilename for sibling in info.siblings or ()]

    def download(self, files: Sequence[str], show_progress: bool = False) -> Path:
        """Where the first of the files is."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import tqdm

        stop_if_cancelled = self._stop_if_cancelled
        # In a log, a bar that redraws itself often is a long line of noise.
        interval_s = 0.1 if sys.stderr.isatty() else 10
        look = {"desc": f"Downloading {self._name}", "disable": not show_progress, "mininterval": interval_s}

        class Progress(tqdm):
            def __init__(self, *arguments: object, **options: object) -> None:
                super().__init__(*arguments, **options | look)  # type: ignore[no-untyped-call]

            def update(self, n: float | None = 1) -> None:
                stop_if_cancelled()
                super().update(n)

        try:
            paths = [hf_hub_download(self._name, file, revision=self._revision, tqdm_class=Progress) for file in files]
        except Exception as error:
            raise self._failure(error) from None
        return Path(paths[0]) if paths else Path()

    def _failure(self, error: Exception) -> DownloadError:
        """Explains a failed download. The hub's client raises its HTTP library's errors, its own, and the disk's."""
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            why = f"the hub has no such model, or needs HF_TOKEN for it (HTTP {status})"
        else:
            why = str(error).strip().partition("\n")[0] or type(error).__name__
        return DownloadError(f"{self._name} cannot be downloaded: {why}")
