"""What owner, authority and auditor must compute alike. No files, network, clock, database or torch."""
