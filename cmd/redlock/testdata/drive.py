"""Calls the client's methods as lines of input say, and prints each result."""

import json
import os
import sys

sys.path.insert(0, os.path.dirname(sys.argv[1]))
from redlock_client import Redlock, RedlockError

lock = Redlock(sys.argv[2], sys.argv[3], 3000)
for line in sys.stdin:
    method, *args = line.split()
    try:
        print(json.dumps(lock.token if method == "token" else getattr(lock, method)(*map(int, args))), flush=True)
    except RedlockError as error:
        print(json.dumps(str(error)).strip('"'), flush=True)
