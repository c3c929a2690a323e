"""The oracle for every backend: transformers used in the plainest way, one prompt at a time."""

from functools import cache

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer


class PlainModel:
    def __init__(self, name, adapter=None):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.model = (PeftModel.from_pretrained(model, str(adapter)) if adapter else model).eval()
        self.next_token = cache(self._next_token)
        self.greedy = cache(self._greedy)

    def ids(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    def logprobs(self, prompt, labels):
        return self.next_token(prompt)[self.tokenizer.convert_tokens_to_ids(list(labels))].tolist()

    @torch.no_grad()
    def _next_token(self, prompt):
        return self.model(torch.tensor([self.ids(prompt)]), logits_to_keep=1).logits[0, -1].log_softmax(-1)

    def _greedy(self, prompt, max_tokens):
        """The reply's text, and how many tokens it took."""
        ids = torch.tensor([self.ids(prompt)])
        mask = torch.ones_like(ids)
        whole = self.model.generate(ids, attention_mask=mask, max_new_tokens=max_tokens, do_sample=False)
        reply = whole[0, ids.shape[1] :]
        return self.tokenizer.decode(reply, skip_special_tokens=True), len(reply)


def save_adapter(name, folder, trained=True, **options):
    """A LoRA adapter with random weights; or, untrained, one that changes nothing."""
    torch.manual_seed(1)
    config = LoraConfig(
        **{"r": 4, "target_modules": "all-linear", "init_lora_weights": not trained} | options
    )
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    get_peft_model(model, config).save_pretrained(folder)
    return folder
