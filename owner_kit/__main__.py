from owner_kit.cli import main

main(prog_name="owner-kit")
