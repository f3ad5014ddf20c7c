import json
import re

for _ in range(1500):
    table = json.loads(json.dumps({str(key): [key, key * 1.5] for key in range(300)}))
    re.findall(r"\d+", json.dumps(table))
