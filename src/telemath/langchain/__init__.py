"""TeleMathLang and the local engine for LangChain."""
