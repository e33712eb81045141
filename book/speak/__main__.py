"""Answer a question with the Llama in a GGUF file.

.venv/bin/python -m book.speak model.gguf "Why is the sky blue?"
"""

import argparse
import sys

from jinja2 import TemplateError

from .checkpoint import open_gguf
from .model import Llama
from .text import Vocabulary


def answer(path: str, question: str, most: int) -> None:
    file = open_gguf(path)
    words = Vocabulary(file.settings)
    prompt = words.chat(question)
    net = Llama(file, context=len(prompt) + most)
    for piece in words.pieces(net.generate(prompt, most, words.ends)):
        print(piece, end="", flush=True)
    print()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="such as a Q4_0, Q8_0 or Q4_K_M file")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=256, help="the most to write")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error(f"--tokens is {options.tokens}. Pass 1 or more.")
    try:
        answer(options.file, options.question, options.tokens)
    except TemplateError as error:
        sys.exit(f"{options.file}: its tokenizer.chat_template fails: {error}")
    except (OSError, ValueError, MemoryError, NotImplementedError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
