"""TeleMathLang and the local engine for DSPy."""
