from uptier_workers.cli import main

main()
