"""The generation loop, and chat on top of it."""
