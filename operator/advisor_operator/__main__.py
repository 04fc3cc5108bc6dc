"""The entry point, which is installed even where the operator's libraries are not."""


def main() -> None:
    try:
        from advisor_operator import cli
    except ModuleNotFoundError as error:
        raise SystemExit(f"advisor-operator needs {error.name}: run pip install '.[operator]'") from None
    cli.main()


if __name__ == "__main__":
    main()
