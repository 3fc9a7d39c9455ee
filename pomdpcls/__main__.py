"""`python -m pomdpcls` is the `pomdpcls` command."""

from pomdpcls._cli import main

if __name__ == "__main__":
    main()
