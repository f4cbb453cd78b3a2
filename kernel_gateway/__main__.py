from kernel_gateway.cli import main

raise SystemExit(main())
