"""Pygments' lexers for the languages of a compilation, and one for the IR."""

from __future__ import annotations

from typing import Any, ClassVar

from pygments.lexer import RegexLexer
from pygments.lexers import find_lexer_class_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String, Text


class _IrLexer(RegexLexer):  # type: ignore[misc]
    tokens: ClassVar = {
        "root": [
            (r"#.*", Comment),
            (r"%\d+\b", Text),
            (r"%[\w.']+", Name.Variable),
            (r'"(\\.|[^"\\])*"', String),
            (r"\b(function|loop|if|else|yield|while|descending|checkpointed|check)\b", Keyword),
            (r"\b(bool|[iuf]\d\d|local|input|output|sum|own)\b", Keyword.Type),
            (r"-?\d[\w.+-]*", Number),
            (r"\*", Operator.Word),
            (r"\w+|\s+|.", Text),
        ]
    }


def lexer_for(language: str) -> Any:
    return (_IrLexer if language == "ir" else find_lexer_class_by_name(language))(stripnl=False)
