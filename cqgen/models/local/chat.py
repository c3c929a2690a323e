"""From messages to token ids. Every engine and trainer calls this, so all see the same ids."""

import re
from datetime import date

from cqgen.errors import InputError
from cqgen.models.interface import Messages, user
from cqgen.models.local.runtime import load_tokenizer
from cqgen.models.spec import ModelSpec

# Some templates print today's date, which would make a score depend on the day.
_TEMPLATE_DATE = date(2025, 1, 1)
_MARKS_THINKING = re.compile(r"think|thought|channel|message", re.IGNORECASE)
_OPEN_THOUGHT = re.compile(r"<(seed:)?think>\s*$")


class Chat:
    def __init__(self, spec: ModelSpec) -> None:
        self.tokenizer = load_tokenizer(spec)
        self._name = spec.target
        self._template_kwargs = {"strftime_now": _TEMPLATE_DATE.strftime, **spec.chat_template_kwargs}
        added = self.tokenizer.added_tokens_decoder.values()
        self._special = {token.content for token in added if token.special and len(token.content) > 1}
        self._control = re.compile("|".join(map(re.escape, sorted(self._special))) or "(?!)")
        self.end_of_turn = self._end_of_turn()
        """The token that ends a reply."""
        self._answer_header = self._header()
        self.thinks_first = bool(self._answer_header or _OPEN_THOUGHT.search(self.prompt_text(user("Hello"))))
        """Whether every reply starts with a thought, or with the choice of a channel for one."""

    def prompt_text(self, messages: Messages) -> str:
        """Return the text up to where the reply begins. Without a chat template, that is the bare text."""
        plain = [{**message, "content": self._escaped(message["content"])} for message in messages]
        if not self.tokenizer.chat_template:
            return "".join(message["content"] + "\n\n" for message in plain)
        return self._render(plain, add_generation_prompt=True)

    def prompt_ids(self, messages: Messages) -> list[int]:
        # A template brings its own BOS token; the tokenizer must not add a second.
        special = not self.tokenizer.chat_template
        return list(
            self.tokenizer.encode(self.prompt_text(messages), add_special_tokens=special, verbose=False)
        )

    def scoring_ids(self, text: str, raw: bool = False) -> list[int]:
        """Return the ids of a prompt whose next token is the answer. A `raw` one has no chat template."""
        if raw:
            return list(self.tokenizer.encode(self._escaped(text), verbose=False))
        if self.thinks_first:
            raise InputError(
                f"{self._name} starts every reply by thinking, so its first token is no answer. "
                "Use --mode direct, and set the model's thinking_tokens. To train it, use traces."
            )
        return self.prompt_ids(user(text))

    def reply_ids(self, text: str) -> list[int]:
        """Return the ids of a whole reply as it would follow `prompt_ids`, with its end-of-turn token."""
        ids = self.tokenizer.encode(self._answer_header + self._escaped(text), add_special_tokens=False)
        return [*ids, self.end_of_turn]

    def label_id(self, label: str) -> int:
        """Return a label's token id. Raises InputError if the label is not one token."""
        ids = self.tokenizer.encode(label, add_special_tokens=False)
        if len(ids) != 1:
            raise InputError(
                f"{self._name} splits the label {label!r} into {len(ids)} tokens; use --mode direct."
            )
        return int(ids[0])

    def decode(self, ids: list[int]) -> str:
        """Return a reply's text. Thinking tags are kept, so that no answer is read out of a thought."""
        text = self.tokenizer.decode(ids, skip_special_tokens=False)
        return self._control.sub(lambda token: token[0] if _MARKS_THINKING.search(token[0]) else "", text)

    def _escaped(self, text: str) -> str:
        """Break up control tokens, so that a story cannot end its turn and speak as the assistant."""
        return self._control.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)

    def _render(self, messages: Messages, add_generation_prompt: bool) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=add_generation_prompt, **self._template_kwargs
            )
        )

    def _around_reply(self) -> tuple[str, str]:
        """The template's text before and after the reply of a whole exchange."""
        exchange = [*user("Hello"), {"role": "assistant", "content": "MARKER"}]
        before, _, after = self._render(exchange, add_generation_prompt=False).rpartition("MARKER")
        return before, after

    def _header(self) -> str:
        """The control tokens that the model itself must write before an answer, as gpt-oss does."""
        if not self.tokenizer.chat_template:
            return ""
        prompt, before = self.prompt_text(user("Hello")), self._around_reply()[0]
        header = before.removeprefix(prompt) if before.startswith(prompt) else ""
        # Some templates put an empty thought before a past reply, also for models that never think.
        return header if self._control.search(header) and "think" not in header.lower() else ""

    def _end_of_turn(self) -> int:
        """What the template puts after a reply, which in some families is not the EOS token."""
        if self.tokenizer.chat_template and (token := self._control.search(self._around_reply()[1])):
            return int(self.tokenizer.convert_tokens_to_ids(token[0]))
        if self.tokenizer.eos_token_id is None:
            raise InputError(f"{self._name} has no end-of-text token. Is it a text-generating model?")
        return int(self.tokenizer.eos_token_id)
