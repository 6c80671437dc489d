"""`python -m relu_bt` is the relu-bt command."""

from relu_bt.cli.app import main

if __name__ == "__main__":
    main()
