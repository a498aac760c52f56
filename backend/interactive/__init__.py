"""The long-lived process behind the panels. A request `module.function` is a function in this package."""
