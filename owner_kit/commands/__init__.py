"""One module for each `owner-kit` command. They import their work late, to keep --help quick."""
