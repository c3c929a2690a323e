"""The checks that `cqgen run` makes first, so that a mistake in any stage shows before one is paid for."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from fnmatch import fnmatch
from pathlib import Path

from jinja2 import TemplateError

from cqgen.console import warn
from cqgen.data.stories import load_stories
from cqgen.errors import CqgenError, InputError
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.plan import plan_for
from cqgen.eval.settings import EvalSettings
from cqgen.experiment.order import AnySettings, Stage, models_of
from cqgen.experiment.settings import Stages
from cqgen.generate.prepare import prepare
from cqgen.generate.settings import GenerateSettings
from cqgen.models import ModelSpec, Request, user
from cqgen.models.backends import open_backend
from cqgen.models.interface import Failure
from cqgen.models.local import runtime
from cqgen.models.local.adapters import check_adapter
from cqgen.models.local.architecture import load_config
from cqgen.models.local.chat import Chat
from cqgen.models.memory import GIB
from cqgen.prompts import Prompts
from cqgen.train.data.corpus import has_traces
from cqgen.train.settings import GrpoSettings, SftSettings, TrainSettings

PROBE = Request("probe", "preflight", user("Reply with the word OK."), max_tokens=16)
_ROOM_TO_WORK = GIB // 2
_BYTES_A_STORY = 200_000
"""Generous allowances for checkpoints and reports, and for a story's drafts, traces and predictions."""


def check_stages(stages: Sequence[Stage], out: Path) -> None:
    """Check the models, servers and disk space that the unfinished stages need. No weights are loaded.

    Raises InputError, naming the stage and the role.
    """
    left = [stage for stage in stages if not stage.is_finished(out)]
    local: list[ModelSpec] = []
    servers: list[tuple[str, ModelSpec]] = []
    downloads: dict[tuple[str, str | None], int] = {}
    for stage in left:
        for role, spec in models_of(stage.settings).items():
            place = f"{stage.name}, {role}"
            if spec.can("call_server") and all(spec != other for _, other in servers):
                servers.append((place, spec))
            elif spec.can("load_weights"):
                with _prefixing_errors(place):
                    if spec not in local:
                        local.append(spec)
                        _check_files(spec, role)
                        downloads[spec.target, spec.revision] = _bytes_to_download(spec)
                    _check_use(spec, role, stage.settings)
    if left:
        stories = sum(s.settings.stories for s in left if isinstance(s.settings, GenerateSettings))
        _check_disk(out, _ROOM_TO_WORK + stories * _BYTES_A_STORY, sum(downloads.values()))
    # These come last, since they alone cost anything.
    for place, spec in servers:
        with _prefixing_errors(place):
            _try_server(spec)


@contextmanager
def _prefixing_errors(place: str) -> Iterator[None]:
    try:
        yield
    except CqgenError as error:
        raise InputError(f"{place}: {error}") from error


def _try_server(spec: ModelSpec) -> None:
    # The stage itself records any field that the server refuses.
    with closing(open_backend(spec)) as server:
        for outcome in server.generate([PROBE]):
            if isinstance(outcome, Failure):
                raise InputError(
                    f"{spec.name} failed a trial request ({outcome.cause}). Check the server and extra_body."
                )


def _check_files(spec: ModelSpec, role: str) -> None:
    """Check a model's name, access, architecture, tokenizer, chat template and adapter."""
    from cqgen.models.local.entailment import class_numbers

    open_backend(spec).identity()
    folder = Path(spec.target)
    if folder.is_dir() and not any(folder.glob("*.safetensors")):
        raise InputError(f"{folder} holds no .safetensors weights. Save the model again in that format.")
    config = load_config(spec)
    if spec.can("judge_entailment"):
        class_numbers(config, spec)
    if not spec.can("write_text") or role == "finder":
        runtime.load_tokenizer(spec)
    elif not _chat(spec).tokenizer.chat_template:
        warn(f"{spec.target} has no chat template, so it is sent bare text. Is there an instruct version?")
    if spec.adapter:
        check_adapter(spec)


def _chat(spec: ModelSpec) -> Chat:
    try:
        return Chat(spec)
    except TemplateError as error:
        raise InputError(
            f"the chat template of {spec.target} fails: {runtime.first_line(error)}. "
            "Check chat_template_kwargs, or use another model."
        ) from error


def _check_use(spec: ModelSpec, role: str, settings: AnySettings) -> None:
    """Check that a model can do what this stage asks of it."""
    if isinstance(settings, EvalSettings | CompanionSettings):
        bare = getattr(settings, "template", None) == "harness"
        if role == "model" and settings.chosen_mode == "score" and spec.can("write_text"):
            _chat(spec).scoring_ids("Hello", bare)
    if isinstance(settings, SftSettings) and settings.answers_only and spec.can("write_text"):
        _chat(spec).scoring_ids("Hello")
    if isinstance(settings, TrainSettings) and settings.quantize:
        from cqgen.train.hardware import require_bitsandbytes

        require_bitsandbytes()
    if isinstance(settings, TrainSettings) and (settings.trainer or settings.lora):
        from transformers import TrainingArguments
        from trl import GRPOConfig, SFTConfig

        from cqgen.train.trl.arguments import check_keys

        shape = GRPOConfig if isinstance(settings, GrpoSettings) else SFTConfig
        check_keys(TrainingArguments if spec.can("judge_entailment") else shape, settings)


def _bytes_to_download(spec: ModelSpec) -> int:
    """The size of the weights that the hub's cache lacks; 0 where the hub does not list the files."""
    from huggingface_hub import model_info, try_to_load_from_cache

    def cached(name: str) -> bool:
        return isinstance(try_to_load_from_cache(spec.target, name, revision=spec.revision), str)

    if Path(spec.target).is_dir() or cached("model.safetensors"):
        return 0
    try:
        files = model_info(spec.target, revision=spec.revision, files_metadata=True, timeout=10).siblings
    except Exception:  # Offline, or behind a mirror. The hub raises its HTTP client's errors too.
        return 0
    weights = [file for file in files or () if fnmatch(file.rfilename, "model*.safetensors")]
    return sum(file.size or 0 for file in weights if not cached(file.rfilename))


def _check_disk(out: Path, results: int, downloads: int) -> None:
    needs = [(out, results)]
    if downloads:
        from huggingface_hub.constants import HF_HUB_CACHE

        needs.append((Path(HF_HUB_CACHE), downloads))
    by_disk: Counter[int] = Counter()
    for folder, size in needs:
        by_disk[disk := folder.stat().st_dev] += size
        if (free := shutil.disk_usage(folder).free) < by_disk[disk]:
            raise InputError(
                f"the disk of {folder} has {free / GIB:.1f} GiB free, and this run needs about "
                f"{by_disk[disk] / GIB:.1f} GiB there. Free some, or move --out or HF_HOME to another disk."
            )


def check_inputs(stages: Stages, out: Path) -> None:
    """Read every input file that exists already. Raises InputError for the first that is wrong."""
    if stages.generate:
        planned = {plan.split for plan in prepare(stages.generate).plans}
        if empty := [split for split in stages.generate.splits if split not in planned]:
            raise InputError(
                f"generate.stories is too small to give the {empty[0]} split a story. "
                "Raise it, or add statements."
            )
    present = [one for one in (stages.eval, stages.generate, stages.distill, stages.sft, stages.grpo) if one]
    for source in dict.fromkeys(source for one in present for source in one.sources()):
        if not any(Path(source).is_relative_to(out / stage) for stage in ("generate", "distill")):
            load_stories(source)
    if stages.sft and not stages.sft.answers_only:
        for data in (stages.sft.data, *([[stages.sft.validation]] if stages.sft.validation else [])):
            given = [source for source in data if not Path(source).is_relative_to(out / "generate")]
            if not any(source == str(out / "distill") or has_traces(source) for source in given):
                raise InputError(
                    f"sft: {', '.join(data)} has no traces. Use `distilled`, or set sft.answers_only."
                )
    for one in present:
        Prompts(one.prompts)
    for benchmark in stages.side_effects:
        plan_for(benchmark)
    if stages.reader:
        check_inputs(stages.reader, out)
