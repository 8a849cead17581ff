"""What a power cut, a full disk or a slip does to a file."""

WAYS = ("emptied", "cut", "nul-filled", "deleted")


def damage(file, way, generator):
    data = file.read_bytes()
    start = generator.randrange(len(data) or 1)
    end = generator.randint(start + 1, len(data)) if data else 16
    if way == "deleted":
        file.unlink()
    elif way == "nul-filled":
        file.write_bytes(data[:start] + b"\0" * (end - start) + data[end:])
    else:
        file.write_bytes(data[:start] if way == "cut" else b"")
