from authority.cli import main

main(prog_name="authority")
