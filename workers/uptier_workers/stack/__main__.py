"""Start the local stack for a program that may not import it: a config in, addresses out, as JSON."""

import argparse
import json
import sys
from typing import get_args

from uptier.errors import UptierError
from uptier.home import Need
from uptier_schemas.config import Config
from uptier_workers.stack import ensure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m uptier_workers.stack", description=__doc__)
    parser.add_argument("need", choices=get_args(Need))
    need = parser.parse_args().need
    config = Config.model_validate_json(sys.stdin.buffer.read())
    try:
        print(ensure(config, need).model_dump_json())
    except UptierError as error:
        print(json.dumps({"code": error.code, "message": str(error)}))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
