from fedfire.cli.main import main

main()
