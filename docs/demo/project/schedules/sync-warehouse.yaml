description: Copies new orders and customers to the warehouse
labels: {team: data}
trigger: {kind: cron, cron: "* * * * *"}
target: {kind: workflow, name: etl/warehouse}
inputs: {dataset: orders, batch_size: 5000}
