"""A language model's tokenizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, NoReturn

from ynncore.errors import ArgumentError, FormatError
from ynnviz.api.decoding.text import token_ids
from ynnviz.zoo.language.files import ModelFiles

_ID_LIMIT = 2**32


def tokenizer(name_or_folder: str | PathLike[str]) -> Tokenizer:
    """The tokenizer of a model on Hugging Face or in a folder, from its tokenizer.json."""
    return Tokenizer(ModelFiles(name_or_folder))


class Tokenizer:
    """Turns text into ids and back. `stop_ids` are those with which the model ends a text."""

    def __init__(self, files: ModelFiles) -> None:
        import tokenizers

        self._files, path = files, files.path("tokenizer.json")
        try:
            self._inner = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing more exact
            raise FormatError(f"cannot read '{path}': {error}") from None
        self._inner.no_padding()
        self._inner.no_truncation()
        ends = files.settings("config.json").get("eos_token_id") if files.find("config.json") else None
        self.stop_ids = [] if ends is None else token_ids(ends, _ID_LIMIT, "eos_token_id in config.json")

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The ids of a text, after any that the model expects at the start."""
        if not isinstance(text, str):
            raise ArgumentError(f"encode takes a string, not {text!r:.80}.")
        whole_characters = text.encode(errors="replace").decode()
        return list(self._inner.encode(whole_characters, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, without special tokens such as the end of text."""
        return str(self._inner.decode(token_ids(ids, _ID_LIMIT, "ids")))

    def chat(self, messages: str | Sequence[Mapping[str, str]]) -> list[int]:
        """The prompt that has an instruction-tuned model answer a question, or take the next turn.

        A conversation is a list of dicts with a "role", such as "user" or "assistant", and "content".
        """
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        if not isinstance(turns, Sequence) or not all(_is_turn(turn) for turn in turns):
            raise ArgumentError(f'chat takes text, or dicts with "role" and "content", not {messages!r:.80}.')
        settings = self._files.settings("tokenizer_config.json")
        template = settings.get("chat_template") or self._template_file()
        special = {
            key: token.get("content") if isinstance(token, dict) else token
            for key, token in settings.items()
            if key.endswith("_token")
        }
        helpers = {"raise_exception": _object, "strftime_now": lambda form: datetime.now().strftime(form)}
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        try:
            text = environment.from_string(template, special | helpers).render(
                messages=turns, add_generation_prompt=True
            )
        except Exception as error:  # a template is a program, and can fail in any way
            raise FormatError(f"the chat template of '{self._files.name}' failed: {error}") from None
        return self.encode(text, add_special_tokens=False)

    def _template_file(self) -> str:
        if (path := self._files.find("chat_template.jinja")) is None:
            raise FormatError(f"'{self._files.name}' has no chat template. Give the model plain text.")
        return path.read_text("utf-8", "replace")

    def __repr__(self) -> str:
        return f"<Tokenizer of {self._files.name}: {self._inner.get_vocab_size():,} ids>"


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, Mapping) and all(isinstance(turn.get(key), str) for key in ("role", "content"))


def _object(message: str) -> NoReturn:
    raise ValueError(message)
