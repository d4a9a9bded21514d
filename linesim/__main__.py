from linesim.cli import main

main()
