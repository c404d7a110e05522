steps:
  - {id: orders, script: etl/extract}
  - {id: customers, script: etl/extract}
  - {id: load, needs: [orders, customers], script: etl/load}
