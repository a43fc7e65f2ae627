from wayseal_cli.main import main

main()
