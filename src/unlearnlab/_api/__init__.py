"""The functions that `unlearnlab` exports."""
