"""Download a local model from Hugging Face and import it into Ollama, once for each cache."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from uptier import folders
from uptier.errors import UnreachableError
from uptier.home import LOCAL_MODELS
from uptier_workers.stack.programs import ollama_program

_MODELFILE = Path(__file__).with_name("Modelfile")
_NEEDED_FILES = [
    "model*.safetensors",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
_STDERR = 2


def store() -> Path:
    """Ollama's folder of models."""
    return folders.cache() / "models"


def is_imported(model: str) -> bool:
    receipt = _receipt(model)
    return receipt.exists() and receipt.read_text() == _recipe(model)


def ensure_imported(model: str, ollama_environment: Mapping[str, str]) -> None:
    if is_imported(model):
        return
    with folders.locked(store() / "import.lock"):
        if is_imported(model):
            return
        # Kept after an interruption, so that finished files are not fetched again.
        folder = folders.create(folders.cache() / "downloads" / model)
        _download(LOCAL_MODELS[model], folder)
        print(f"Importing {model} (once; this takes a minute or two)...", file=sys.stderr)
        shutil.copyfile(_MODELFILE, folder / "Modelfile")
        _create(model, folder, ollama_environment)
        shutil.rmtree(folder)
        _remove_unused_blobs()
        _receipt(model).write_text(_recipe(model))


def _receipt(model: str) -> Path:
    return store() / f"{model}.imported"


def _recipe(model: str) -> str:
    return f"{LOCAL_MODELS[model]}\n{_MODELFILE.read_text()}"


def _download(repository: str, folder: Path) -> None:
    print(f"Downloading {repository} from huggingface.co (once)...", file=sys.stderr)
    # In a process of its own, because huggingface_hub takes these settings only from the environment.
    settings = {
        "HF_HOME": str(folder / ".hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    }
    includes = [f"--include={pattern}" for pattern in _NEEDED_FILES]
    command = [sys.executable, "-P", "-m", "huggingface_hub.cli.hf", "download", repository, *includes]
    done = subprocess.run(
        [*command, f"--local-dir={folder}"], env=os.environ | settings, stdout=subprocess.DEVNULL, check=False
    )
    if done.returncode:
        raise UnreachableError(
            f"Could not download {repository} from huggingface.co into {folder}. Check the network and the "
            "free disk space, or set ANTHROPIC_API_KEY, or configure tiers in uptier.toml."
        )


def _create(model: str, folder: Path, environment: Mapping[str, str]) -> None:
    done = subprocess.run(
        [ollama_program(), "create", "-q", "q8_0", model],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        # Its progress display is made of terminal codes.
        stderr=None if os.isatty(_STDERR) else subprocess.PIPE,
        check=False,
    )
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace").partition("Error:")[2].strip()
        raise UnreachableError(
            f"Ollama could not import {model}. It needs about 12 GB free in {folders.cache()}; "
            f"UPTIER_CACHE names another folder. {said}".strip()
        )


def _remove_unused_blobs() -> None:
    """Ollama keeps its copy of the download and the unquantised model, each twice the size of the result."""
    manifests = [json.loads(file.read_bytes()) for file in store().glob("manifests/*/*/*/*")]
    used = {layer["digest"] for each in manifests for layer in (each["config"], *each["layers"])}
    for blob in store().glob("blobs/*"):
        if blob.name.replace("-", ":") not in used:
            blob.unlink()
