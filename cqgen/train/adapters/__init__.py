"""Attach, describe and merge LoRA adapters."""
