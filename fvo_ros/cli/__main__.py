from fvo_ros.cli.main import main

raise SystemExit(main())
