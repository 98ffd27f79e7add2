"""The search for a faster compile: whole-model choices first, then each hot kernel's tiles."""
