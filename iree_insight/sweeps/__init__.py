"""One source compiled at many points: flags, device properties and shapes."""
