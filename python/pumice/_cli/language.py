"""The `generate` and `chat` commands. Their docstrings are their help."""

import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .. import _device
from .._errors import BadInputError, file_errors, printable
from .._language.caching import cached_path
from .._language.compiling import CHUNK, compile_language_model
from .._language.model import LanguageModel
from .._module import Module, load
from .._options import Precision
from .._quantize import Shorthand
from .._target import Target
from .interrupts import saving
from .options import DeviceOption, compiling, with_groups
from .parsing import parse_target
from .paths import check_output

# A terminal would obey these.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")

SourceArgument = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A name on the Hugging Face hub, a folder, a .gguf file, or a .pumice file that "
        "--output wrote.",
    ),
]
SystemOption = Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")]


def _sampling(help: str) -> Any:
    return Option(metavar="N", help=help, rich_help_panel="Sampling")


@dataclass(frozen=True)
class LanguageRecipe:
    """The options of `compile_language_model`."""

    target: Annotated[
        list[str] | None,
        compiling(metavar="NAME|FILE", help="As for `pumice compile`. By default, the device's."),
    ] = None
    context: Annotated[
        int, compiling(metavar="N", help="The most tokens to remember, up to the model's limit.")
    ] = 2048
    precision: Annotated[Precision, compiling(help="How tensors are stored.")] = "fp16"
    quantize: Annotated[Shorthand | None, compiling(help="Round the weights.")] = None
    cache: Annotated[Literal["int8"] | None, compiling(help="Round the keys and values.")] = None
    chunk: Annotated[int, compiling(metavar="N", help="The most tokens in one run.")] = CHUNK
    embeddings: Annotated[
        bool, compiling("--embeddings", help="Let the module take embeddings too.")
    ] = False
    output: Annotated[
        Path | None, compiling("--output", "-o", metavar="FILE", help="Save the module there.")
    ] = None

    def open(self, source: str, default_target: Target) -> Module:
        if Path(source).suffix.lower() == ".pumice":
            if self != LanguageRecipe():
                raise BadInputError(
                    f"'{source}' is already compiled\n"
                    "  leave out the options for compiling, or give the model in its place"
                )
            return load(source)
        if self.output:
            check_output(self.output, [Path(source)])
        options = {n: x for n, x in asdict(self).items() if n not in ("target", "output")}
        targets = [parse_target(text) for text in self.target or []] or [default_target]
        path = cached_path(source, targets, options)
        try:
            module = load(path)
        except BadInputError:
            # It is missing or damaged.
            _report(f"Compiling {printable(source)} to {path}")
            module = compile_language_model(source, targets, **options)
            with saving, file_errors("create", path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
                module.save(path)
        if self.output:
            with saving:
                module.save(self.output)
        return module


@dataclass(frozen=True)
class Answering:
    """The options of `LanguageModel.generate`."""

    max_tokens: Annotated[int | None, _sampling("The longest answer.")] = None
    temperature: Annotated[
        float | None, _sampling("0 is greedy. This and the next three default to the model's own.")
    ] = None
    top_k: Annotated[
        int | None, _sampling("Keep so many of the likeliest tokens, or 0 for all.")
    ] = None
    top_p: Annotated[float | None, _sampling("Keep this share of the probability.")] = None
    min_p: Annotated[
        float | None, _sampling("Keep the tokens with this share of the likeliest's probability.")
    ] = None
    seed: Annotated[int | None, _sampling("Make the sampling repeatable.")] = None


@with_groups
def generate(
    source: SourceArgument,
    prompt: Annotated[str, Argument(metavar="PROMPT", help="Text, or - for standard input.")],
    recipe: LanguageRecipe,
    answering: Answering,
    system: SystemOption = None,
    raw: Annotated[
        bool, Option("--raw", help="Continue the text, even if the model has a chat template.")
    ] = False,
    device: DeviceOption = "vulkan",
) -> None:
    """Print a language model's answer to a prompt."""
    text = sys.stdin.read() if prompt == "-" else prompt
    if not text.strip():
        raise BadInputError("the prompt is empty\n  give some text")
    if raw and system is not None:
        raise BadInputError("--system needs the chat template\n  leave out --raw")
    with _opening(source, recipe, device, needs_template=system is not None) as (model, can_chat):
        messages = [*_opening_messages(system), {"role": "user", "content": text}]
        start = time.perf_counter()
        _, times = _answer(model, messages if can_chat and not raw else text, answering)
    if len(times) > 1:
        rate = (len(times) - 1) / (times[-1] - times[0])
        _report(f"{len(times)} tokens: the first after {times[0] - start:.2f} s, then {rate:.1f}/s")


@with_groups
def chat(
    source: SourceArgument,
    recipe: LanguageRecipe,
    answering: Answering,
    system: SystemOption = None,
    device: DeviceOption = "vulkan",
) -> None:
    """Talk with a language model. Each line of standard input is a message, and Ctrl-D ends."""
    messages = _opening_messages(system)
    with _opening(source, recipe, device, needs_template=True) as (model, _):
        for line in _read_lines():
            asked = [*messages, {"role": "user", "content": line}]
            try:
                answer, _ = _answer(model, asked, answering)
            except BadInputError as error:
                # A message that is too long need not cost the conversation.
                if not sys.stdin.isatty():
                    raise
                _report(f"error: {error}")
                continue
            messages = [*asked, {"role": "assistant", "content": answer}]


@contextmanager
def _opening(
    source: str, recipe: LanguageRecipe, device: str, needs_template: bool
) -> Iterator[tuple[LanguageModel, bool]]:
    """Yields the model, and whether it has a chat template."""
    with _device.device(device) as opened:
        module = recipe.open(source, opened.target)
        can_chat = "chat_template" in module.metadata
        if needs_template and not can_chat:
            raise BadInputError(
                f"'{source}' has no chat template\n  use `pumice generate` without --system, or a "
                "model that was tuned to follow instructions"
            )
        yield LanguageModel(opened.load(module)), can_chat


def _opening_messages(system: str | None) -> list[dict[str, str]]:
    return [] if system is None else [{"role": "system", "content": system}]


def _read_lines() -> Iterator[str]:
    is_interactive = sys.stdin.isatty()
    while True:
        if is_interactive:
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _answer(
    model: LanguageModel, prompt: str | Sequence[Mapping[str, str]], answering: Answering
) -> tuple[str, list[float]]:
    """Prints the answer as it comes. Returns it, and the time of each token."""
    parts, times = [], []
    for piece in model.generate(prompt, **asdict(answering)):
        times.append(time.perf_counter())
        parts.append(piece.text)
        print(_CONTROLS.sub("", piece.text), end="", flush=True)
    print(flush=True)
    if model.stop_reason == "context":
        _report(f"The answer ends here, because the context of {model.context} tokens is full.")
    return "".join(parts), times


def _report(line: str) -> None:
    print(line, file=sys.stderr)
