"""The pages and the actions behind their buttons, a module for each part of the menu."""
