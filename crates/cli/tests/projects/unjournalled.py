"""Makes waves/ from the manifest of the first release's images, with a launcher that only cuts "log" as that one did."""

import json
import os
import sys
import zlib

LAUNCHER = b"#!/bin/sh\ntruncate -s 2 log\n"

with open(sys.argv[1]) as file:
    manifest = json.loads(file.read().split("\n", 1)[1])
manifest["launcher"].update(len=len(LAUNCHER), crc32=zlib.crc32(LAUNCHER))
manifest["job"]["images"][0]["written"][0] = [{"Unix": list(os.path.abspath(b"log"))}, 2]
os.makedirs("waves/wave-000001")
path = os.path.normpath("waves/wave-000001/" + manifest["launcher"]["name"])
os.makedirs(os.path.dirname(path))
with open(path, "wb") as launcher:
    launcher.write(LAUNCHER)
os.chmod(path, 0o700)
text = json.dumps(manifest)
with open("waves/wave-000001/manifest", "w") as file:
    file.write(f"rankwire-checkpoint 1 {zlib.crc32(text.encode()):08x}\n{text}")
