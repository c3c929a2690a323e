"""Every private method of TRL that cqgen overrides. tests/train/test_private.py fails when one changes.

TRL's public hooks cannot change how prompts are tokenised, replies sampled or log-probabilities computed.
"""

from typing import Any

import torch
from trl import GRPOTrainer


class Quiet:
    """Turns off what a TRL trainer does unasked."""

    def _send_telemetry(self) -> None:
        """The environment's switch is read when the hub library loads, which may be before cqgen does."""

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """The adapter gets a card of our own."""


class HookedGrpoTrainer(Quiet, GRPOTrainer):
    """GRPOTrainer with three public hooks."""

    def prompt_ids(self, prompts: list[str]) -> list[list[int]]:
        raise NotImplementedError

    def sample(self, prompts: list[list[int]]) -> list[list[int]] | None:
        """One reply for each prompt, or None to let TRL sample."""
        raise NotImplementedError

    def logprobs(
        self, model: Any, ids: torch.Tensor, real: torch.Tensor, width: int, batch: int, entropy: bool
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The log-probabilities of each row's last `width` tokens, and their entropies if asked."""
        raise NotImplementedError

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        return self.prompt_ids(prompts), None, {}

    def _generate_single_turn(self, prompt_ids: list[list[int]], *args: Any, **kwargs: Any) -> Any:
        if self.use_vllm:
            return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        with self.accelerator.autocast():
            if (replies := self.sample(prompt_ids)) is None:
                return super()._generate_single_turn(prompt_ids, *args, **kwargs)
        return replies, None, None

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **extras: Any,
    ) -> tuple[torch.Tensor, torch.Tensor | None, Any]:
        real = attention_mask.bool()
        special = extras.get("sampling_mask") is not None or extras.get("compute_aux_loss")
        with self.accelerator.autocast():
            if special or not real[:, -logits_to_keep:].any():
                self.tokens += input_ids.numel() * torch.is_grad_enabled()
                return super()._get_per_token_logps_and_entropies(
                    model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **extras
                )
            batch = batch_size or len(input_ids)
            return *self.logprobs(model, input_ids, real, logits_to_keep, batch, compute_entropy), None
