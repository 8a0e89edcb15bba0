"""TeleMathLang: its keywords, parser, validator, exact arithmetic and prompt styles."""
