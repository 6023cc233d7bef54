"""What this checkout needs beyond the installed plugin."""

pytest_plugins = ["pytester"]
