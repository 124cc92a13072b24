"""Start the local stack for a program that may not import it, and answer in one line of JSON."""

import argparse
import json
import sys

from uptier.config import load_config
from uptier.errors import UptierError
from uptier_workers.stack import ensure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m uptier_workers.stack", description=__doc__)
    parser.add_argument("--workers", action="store_true", help="start the workers as well as the servers")
    parser.add_argument("--config", metavar="PATH", help="the config file")
    arguments = parser.parse_args()
    try:
        print(ensure(load_config(arguments.config), workers=arguments.workers).model_dump_json())
    except UptierError as error:
        print(json.dumps({"code": error.code, "message": str(error)}))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
