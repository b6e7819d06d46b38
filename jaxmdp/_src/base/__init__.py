"""What every layer uses: statuses, records, random bits, loops and archives."""
