# What `tockwork deploy` adds to the stack for workers on Fargate. None of it costs anything idle.

Conditions:
  IsArm: !Equals [!Ref Architecture, arm64]

Cluster:
  FargateCluster:
    Type: AWS::ECS::Cluster
    Properties:
      ClusterName: !Sub ${AWS::StackName}-workers

  # ECS's own role, with which it pulls an image and keeps a task's output. No job can use it.
  FargateRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { Service: ecs-tasks.amazonaws.com }
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy

# For workers without a `vpc`. A NAT gateway is billed while idle, so the subnets are public. The
# security group lets nothing in.
Network:
  FargateVpc:
    Type: AWS::EC2::VPC
    Properties: { CidrBlock: 10.0.0.0/16, EnableDnsSupport: true, EnableDnsHostnames: true }

  FargateGateway:
    Type: AWS::EC2::InternetGateway

  FargateGatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: { VpcId: !Ref FargateVpc, InternetGatewayId: !Ref FargateGateway }

  FargateRoutes:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref FargateVpc }

  FargateRoute:
    Type: AWS::EC2::Route
    DependsOn: FargateGatewayAttachment
    Properties:
      RouteTableId: !Ref FargateRoutes
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref FargateGateway

  FargateSubnet1:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref FargateVpc
      CidrBlock: 10.0.0.0/20
      AvailabilityZone: !Select [0, { 'Fn::GetAZs': '' }]

  FargateSubnet2:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref FargateVpc
      CidrBlock: 10.0.16.0/20
      AvailabilityZone: !Select [1, { 'Fn::GetAZs': '' }]

  FargateSubnet1Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref FargateSubnet1, RouteTableId: !Ref FargateRoutes }

  FargateSubnet2Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref FargateSubnet2, RouteTableId: !Ref FargateRoutes }

  FargateSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: { VpcId: !Ref FargateVpc, GroupDescription: Tockwork workers }
