"""Generating text with a language model. The packages of the extra "chat" are imported when one is loaded."""

from tenon.generation._model import Answer, Chat, LanguageModel, generate

__all__ = ["Answer", "Chat", "LanguageModel", "generate"]
