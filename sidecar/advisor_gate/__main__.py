from advisor_gate.cli.main import main

main()
