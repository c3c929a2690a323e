"""Which transformers class loads a language model's checkpoint."""

from typing import Any

from cqgen.errors import InputError
from cqgen.models.local import runtime
from cqgen.models.spec import ModelSpec


def load_config(spec: ModelSpec) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(spec.target, **runtime.hub_arguments(spec))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the config of {spec.target}: {runtime.first_line(error)}") from error


def auto_class(spec: ModelSpec) -> Any:
    """Return the auto class that loads a language model, with `from_pretrained` or `from_config`.

    A multimodal checkpoint is loaded whole, since vLLM knows its layers only by their names in the whole.
    """
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    config = load_config(spec)
    whole = _is_multimodal(config) and not adapts_text_model_alone(spec, config)
    return AutoModelForImageTextToText if whole else AutoModelForCausalLM


def adapts_text_model_alone(spec: ModelSpec, config: Any) -> bool:
    """Whether the adapter was trained on a multimodal checkpoint's language model, loaded by itself."""
    from safetensors import SafetensorError, safe_open
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    if not spec.adapter or not _is_multimodal(config) or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return False
    if MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].config_class is type(config):
        return False
    try:
        names = safe_open(spec.adapter / "adapter_model.safetensors", "pt").keys()
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the adapter {spec.adapter}: {runtime.first_line(error)}") from error
    return not any(".language_model." in name for name in names)


def _is_multimodal(config: Any) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as classes

    return classes.get(config.model_type) in (config.architectures or ()) and not config.is_encoder_decoder
