"""Errors come from code that several commands share. Each advises only its own options."""

import re
from collections.abc import Collection

# A whole word, so that a name such as photos/--size.png is no option.
OPTION = re.compile(r"(?<![^\s(])--[a-z][a-z-]*[a-z](?![^\s,:;).]|\.\w)")
_OTHER_COMMAND = re.compile(r"`[^`]*`|convlens [a-z]+ .*")
_ALTERNATIVE = re.compile(r"(--[a-z-]+) \((--[a-z-]+)[^()]*\)")  # --input (--size in training)
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z-])")
_CLAUSE_START = re.compile(r"(, or |, and |, with |: (?=--))")


def without_options(message: str, lacking: Collection[str]) -> str:
    """The message without the advice that needs one of these options. The cause stays whole."""

    def needs_one(text: str) -> bool:
        return any(option in lacking for option in advised_in(text))

    def shortened(sentence: str) -> str:
        if not needs_one(sentence):
            return sentence
        sentence = _ALTERNATIVE.sub(lambda x: x[2] if x[1] in lacking else x[1], sentence)
        sentence = re.sub(r" \([^()]*\)", lambda x: "" if needs_one(x[0]) else x[0], sentence)
        parts = ["", *_CLAUSE_START.split(sentence.removesuffix("."))]
        clauses = zip(parts[::2], parts[1::2], strict=True)
        kept = [(joint, clause) for joint, clause in clauses if not needs_one(clause)]
        if not kept:
            return ""
        (joint, first), *others = kept
        first = first[0].upper() + first[1:] if joint else first
        return first + "".join(map("".join, others)) + "."

    cause, *advice = message.split("\n")
    lines = [cause]
    for line in advice:
        if not needs_one(line):
            lines.append(line)
        elif kept := list(filter(None, map(shortened, _SENTENCE_END.split(line.lstrip())))):
            lines.append(line.removesuffix(line.lstrip()) + " ".join(kept))
    return "\n".join(lines)


def advised_in(text: str) -> list[str]:
    """The options that it names, but for those in a command that is written out."""
    return OPTION.findall(_OTHER_COMMAND.sub("", text))
