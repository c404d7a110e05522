description: Copies new orders and customers to the warehouse
trigger: {kind: cron, cron: "* * * * *"}
target: {kind: workflow, name: etl/warehouse}
inputs: {dataset: orders, batch_size: 5000}
